# The service alone, without the pipelines' libraries. See docs/operations.md.
# scripts/build_image_files.py repeats the build stage with no engine, so it uses relative paths.
FROM python:3.14-slim AS build
WORKDIR /app
COPY pyproject.toml requirements.txt ./
COPY scripts/install.py ./scripts/
RUN python scripts/install.py .venv --constraint requirements.txt --group service "psycopg[binary]"
COPY README.md LICENSE ./
COPY conf/logging.yml ./conf/
COPY conf/base ./conf/base
COPY src ./src
RUN .venv/bin/pip install --no-deps .

FROM python:3.14-slim
RUN useradd --create-home --uid 10001 dayzero
COPY --from=build /app/.venv /app/.venv
ENV PATH=/app/.venv/bin:$PATH
USER dayzero
# The default SQLite store is here, and the pretrained and fitted models are in .cache below it.
WORKDIR /home/dayzero
VOLUME /home/dayzero
EXPOSE 8000
# The first start downloads the models and reads the whole catalogue.
HEALTHCHECK --start-period=30m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready', timeout=20)"]
ENTRYPOINT ["dayzero"]
CMD ["serve", "--host", "0.0.0.0"]
