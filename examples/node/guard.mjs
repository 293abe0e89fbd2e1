// Does work if adaptived allows it, and reports how it ended. Needs Node 18.
//
//     try {
//       return await admitted("/search", user, () => search(query));
//     } catch (error) {
//       if (error instanceof Refused) return tooManyRequests(error.answer.retry_after_ms);
//       throw error;
//     }

const daemon = process.env.LIMITER_URL ?? "http://127.0.0.1:7070";
const timeout = 3000; // ms; must be above the policy's longest max_wait

export class Refused extends Error {
  constructor(answer) {
    super(`refused: ${answer.reason}`);
    this.answer = answer;
  }
}

// Resolves to null if the daemon is down.
async function post(path, parameters) {
  try {
    const request = { method: "POST", body: new URLSearchParams(parameters), signal: AbortSignal.timeout(timeout) };
    const response = await fetch(daemon + path, request);
    const body = await response.text();
    if (response.status >= 500) throw new Error(body);
    return { status: response.status, body };
  } catch (error) {
    console.warn(`adaptived is down: ${error.message}`);
    return null;
  }
}

export async function admitted(resource, key, work) {
  const reply = await post("/allow", { resource, key, lease: true });
  if (!reply) return work(); // to fail closed, throw new Refused({ reason: "down" }) instead
  const answer = JSON.parse(reply.body);
  if (reply.status === 429) throw new Refused(answer);
  // Such as a key that is too long, which must not be a free pass.
  if (reply.status !== 200) throw new Error(`bad call: ${answer.error}`);

  let outcome = "success";
  try {
    return await work();
  } catch (error) {
    // Catch a caller's own mistakes inside work. A refusal there must not open this breaker.
    outcome = error instanceof Refused || error?.name === "AbortError" ? "ignored" : "failure";
    throw error;
  } finally {
    await post("/done", { lease: answer.lease, outcome });
  }
}
