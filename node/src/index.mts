// Only a view of the CommonJS build, so that `import` and `require` share sessions and streams.

export * from "./api.js";
export * as default from "./api.js";
