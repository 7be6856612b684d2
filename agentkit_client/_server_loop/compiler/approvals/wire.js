// The server overwrites an argument named `method`, so it travels as `method_`.
const onTheWire = (args) =>
  Object.fromEntries(Object.entries(args).map(([key, value]) => [key.replace(/^method_*$/, "$&_"), value]));
