// Every script begins with this. The server passes Java maps and lists, which most of
// JavaScript takes for empty objects, so the task's input is copied into plain data.
const plain = (value) => {
  // The server cannot take a larger integer back from a script, so it travels as its digits.
  if (typeof value === "bigint" && value !== BigInt.asIntN(64, value)) return String(value);
  if (Array.isArray(value)) return Array.from(value, plain);
  if (value === null || typeof value !== "object" || !value[Symbol.iterator]) return value;
  return Object.fromEntries(Array.from(value, ([key, item]) => [key, plain(item)]));
};
BigInt.prototype.toJSON = function () {
  return String(this);
};
const given = plain($);
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
