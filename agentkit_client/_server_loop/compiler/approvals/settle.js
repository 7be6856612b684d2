// Reads the answer once, and says what becomes of each call. Only a clear yes lets one run.
const isYes = (value) => /^(true|yes|y)$/i.test(String(value).trim());
const textOrNull = (value) => (value == null || value === "" ? null : asText(value));

// If nobody was asked, the pause that `given` tells of is that of an earlier turn.
const wasAsked = given.calls.some((call) => !call.verdict);
const { approved, reason, by, verdicts, answer_id, expired, ...details } = wasAsked ? given.answer : {};
const hasExpired = Boolean(given.expires_at) && (expired === true || given.answered_at > given.expires_at);
const isRejected = wasAsked && !hasExpired && !isYes(approved);

const settled = (call) => {
  if (hasExpired) {
    return { verdict: "expired", error: "The call was not made: nobody approved it in time." };
  }
  const own = verdicts && !isRejected ? (verdicts[call.id] ?? {}) : { approved, reason };
  const comment = textOrNull(own.reason);
  if (isYes(own.approved)) {
    return { verdict: "approved", comment, edited: isObject(own.args) ? onTheWire(own.args) : null };
  }
  const verdict = isRejected ? "rejected" : "denied";
  const why = comment ? `Their reason: ${comment}` : "They gave no reason.";
  return { verdict, comment, error: `The call was not made: a person ${verdict} it. ${why}` };
};
const calls = given.calls.map((call) => (call.verdict ? call : { ...call, ...settled(call) }));
const allowed = calls.filter((call) => call.verdict === "approved");
const approver = hasExpired ? null : textOrNull(by);

const notes = allowed.flatMap(({ name, args, edited, comment }) => [
  edited &&
    `The person who approved your call of ${name} changed its arguments. ` +
      `It was made with ${toJson(edited)}, not with ${toJson(args)}.`,
  comment && `The person who approved your call of ${name} said: ${comment}`,
]);
if (allowed.length && Object.keys(details).length) notes.push(`The approval came with: ${toJson(details)}`);

const carriedOut = ({ verdict, args, edited, error }) => {
  // A plan's call is scheduled even so. No worker would take these arguments for approved ones.
  if (error) return given.is_plan ? { error, inputParameters: { _refused: true } } : { error };
  const metadata = verdict === "approved" ? { approved_by: approver, is_edited: Boolean(edited) } : {};
  return edited || given.is_plan ? { metadata, inputParameters: edited ?? args } : { metadata };
};
return {
  calls,
  verdicts: Object.fromEntries(calls.map((call) => [call.index, carriedOut(call)])),
  note: [...new Set(notes.filter(Boolean))].join("\n"),
  next: isRejected ? "end" : "go_on",
  reason: textOrNull(reason) ?? "",
  pause: wasAsked ? given.pause : null,
  answer_id: textOrNull(answer_id),
  by: approver,
  at: hasExpired ? given.expires_at : wasAsked ? given.answered_at : null,
  has_expired: hasExpired,
};
