SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#endpoints",
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null, // The default is a service on another site.
});
