// Starts Swagger UI, with the key of this tab if it is signed in.
import { projectHeader, storedKey } from "./api.js";

const docs = SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  validatorUrl: null, // or it would send this server's address to swagger.io
  defaultModelsExpandDepth: 0,
  requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...projectHeader() } }),
  onComplete: () => storedKey() && docs.preauthorizeApiKey("key", storedKey()),
});
