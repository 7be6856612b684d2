// Every script begins with this. The server passes Java maps and lists, which most of
// JavaScript takes for empty objects, so the task's input is copied into plain data.
const plain = (value) => {
  // The server cannot take an integer of over 64 bits back from a script, so it goes as digits.
  if (typeof value === "number" && value.bitLength) return String(value);
  if (Array.isArray(value)) return Array.from(value, plain);
  if (value === null || typeof value !== "object" || !value[Symbol.iterator]) return value;
  return Object.fromEntries(Array.from(value, ([key, item]) => [key, plain(item)]));
};
const given = plain($);
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const isLong = (value) => ["number", "bigint"].includes(typeof value) && /^-?\d{16,}$/.test(String(value));
const toJson = (data) => JSON.stringify(data, (_, each) => (isLong(each) ? String(each) : each));
const asText = (value) => (typeof value === "string" ? value : toJson(value));
// The server takes the `method` of any object among a call's arguments for the name of the tool.
const shownArguments = (written) =>
  Object.fromEntries(
    Object.entries(written).map(([key, value]) => [
      key,
      isObject(value) && "method" in value ? toJson(value) : value,
    ]),
  );
