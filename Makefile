PYTHON ?= $(shell command -v python3.14 || echo python3)
RECTOOLS_PYTHON ?= python3.13
ENV ?= local
BIN := .venv/bin
INSTALLED := .venv/.installed

export KEDRO_DISABLE_TELEMETRY := true

.PHONY: run test test-avx2 lint viz reproduce bench install lock

run: $(INSTALLED)
	@$(BIN)/kedro run --env $(ENV)

test: $(INSTALLED)
	$(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder

# The tests on real models, as a processor without AVX-512 rounds them.
test-avx2: $(INSTALLED)
	ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 \
		$(BIN)/pytest -m real_model

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

viz: $(INSTALLED)
	PATH="$(CURDIR)/$(BIN):$$PATH" kedro viz run --env $(ENV)

# DATA holds ml-1m.zip, ml-100k.zip and the comments. See docs/results.md.
reproduce: $(INSTALLED)
	@$(BIN)/python scripts/reproduce.py $(if $(DATA),"$(DATA)") $(if $(COMMENTS),--comments "$(COMMENTS)")

# JOBS names some of them. See docs/benchmarks.md.
bench: $(INSTALLED) .venv-peers/.installed .venv-rectools/.installed
	@$(BIN)/python benchmarks/speed/run.py "$(or $(DATA),$(DAYZERO_TEST_DATA),data/01_raw)" $(JOBS)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.txt
	$(PYTHON) scripts/install.py .venv -r requirements.txt -e ".[demo,dev]"
	touch $@

.venv-peers/.installed: benchmarks/peers.txt
	$(PYTHON) scripts/install.py .venv-peers -r benchmarks/peers.txt
	touch $@

.venv-rectools/.installed: benchmarks/rectools.txt
	$(RECTOOLS_PYTHON) -m venv .venv-rectools
	.venv-rectools/bin/pip install -r benchmarks/rectools.txt
	touch $@

# Pins what is installed in .venv, less torch and its CUDA libraries, which differ by machine.
lock:
	$(BIN)/python -m pip freeze --exclude-editable --exclude torch \
		| grep -v -E '^(cuda-|nvidia-|triton)' > requirements.txt
