// @ts-check
// The server draws everything. This fetches it once a second, and sends the controls.

const refreshMs = 1000;
const timeoutMs = 5000;
const base = location.origin + location.pathname.replace(/\/?$/, "/");

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new TypeError(`the page has no ${type.name} #${id}`);
  return element;
}

const board = find("board", HTMLElement);
const link = find("link", HTMLElement);
const trouble = find("trouble", HTMLElement);
const unlock = find("unlock", HTMLFormElement);
const form = find("tuning", HTMLFormElement);
const outcome = find("outcome", HTMLElement);
const alpha = find("alpha", HTMLInputElement);
const beta = find("beta", HTMLInputElement);
const mode = /** @type {RadioNodeList} */ (form.elements.namedItem("mode"));
const ttl = find("ttl", HTMLSelectElement);
const sameEnd = find("same-end", HTMLOptionElement);
const found = find("found", HTMLElement);

/**
 * The controls that were changed and not yet applied. A refresh leaves them alone.
 * @type {Set<string>}
 */
const edited = new Set();
let token = "";
let latestRefresh = 0;
let timer = 0;
let lastHeard = "";
/** When the tuning in force ends, by performance.now(). It is 0 if there is no end. */
let tuningEnd = 0;

/**
 * A token is kept for the life of the tab, unless the browser blocks storage.
 * @param {string} [given]
 */
function rememberToken(given) {
  token = given ?? "";
  try {
    if (given !== undefined) sessionStorage.setItem(base, given);
    token = sessionStorage.getItem(base) ?? "";
  } catch {
    // It then lasts until the page is reloaded.
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {string | URLSearchParams} [body]
 * @returns {Promise<{status: number, text: string, error: string}>} status is 0 if no answer came
 */
async function call(method, path, body) {
  try {
    /** @type {Record<string, string>} */
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(base + path, { method, body, headers, signal: AbortSignal.timeout(timeoutMs) });
    const text = await response.text();
    if (response.ok) return { status: response.status, text, error: "" };
    const reason = response.headers.get("Content-Type") === "application/json" && JSON.parse(text).error;
    return { status: response.status, text, error: reason || `it answers ${response.status}` };
  } catch {
    return { status: 0, text: "", error: "it does not answer" };
  }
}

/**
 * Makes shown the same as fresh, and keeps the nodes that it can, with their
 * selection and scrolling.
 * @param {ChildNode} shown
 * @param {ChildNode} fresh
 */
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element) || shown.nodeName !== fresh.nodeName) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const old = [...shown.childNodes];
  const next = [...fresh.childNodes];
  next.forEach((node, i) => (old[i] ? patch(old[i], node) : shown.append(node)));
  old.slice(next.length).forEach((node) => node.remove());
}

/**
 * @param {string} html
 * @returns {boolean} false for another page, such as a proxy's sign-in form
 */
function draw(html) {
  const parts = document.createElement("template");
  parts.innerHTML = html;
  if (!parts.content.getElementById("in-force")) return false;
  for (const part of [...parts.content.children]) patch(find(part.id, HTMLElement), part);
  const inForce = find("in-force", HTMLElement).dataset;
  for (const [name, control] of Object.entries({ alpha, beta, mode })) {
    const value = inForce[name] ?? "";
    if (!edited.has(name) && control.value !== value) control.value = value;
  }
  // One end holds for all that is tuned, so a further change keeps it unless told otherwise.
  const millis = Number(inForce.millis);
  tuningEnd = millis && performance.now() + millis;
  sameEnd.hidden = sameEnd.disabled = !millis;
  if (!edited.has("ttl")) ttl.value = millis ? sameEnd.value : "";
  showRatio();
  return true;
}

/**
 * Takes a comma for a decimal point, which a field of type number would drop.
 * @param {HTMLInputElement} field
 * @returns {number} NaN if it holds no number
 */
function numberIn(field) {
  return /^\s*-?(\d+[.,]?|\d*[.,]\d+)\s*$/.test(field.value) ? Number(field.value.replace(",", ".")) : NaN;
}

function showRatio() {
  const ratio = numberIn(beta) / numberIn(alpha);
  find("ratio", HTMLElement).textContent = Number.isFinite(ratio) ? `β/α = ${Number(ratio.toPrecision(3))}` : "";
}

/**
 * Writes only what differs, so that a screen reader does not repeat it each second.
 * @param {HTMLElement} element
 * @param {string} text
 * @param {string} className
 */
function say(element, text, className) {
  if (element.textContent !== text) element.textContent = text;
  element.className = className;
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latestRefresh;
  const { status, text, error } = await call("GET", "live");
  if (turn !== latestRefresh) return;
  const locked = status === 401;
  const live = !error && draw(text);
  if (live) lastHeard = new Date().toLocaleTimeString();
  unlock.hidden = !locked;
  board.hidden = locked || !lastHeard;
  board.classList.toggle("stale", !live);
  trouble.hidden = live || locked;
  if (locked) {
    say(link, "Locked", "badge");
    say(find("unlock-note", HTMLElement), token ? "That token is wrong." : "It is kept in this tab until you close it.", "muted");
    find("token", HTMLInputElement).select();
    return;
  }
  if (live) {
    say(link, "Live", "badge good");
  } else {
    say(link, "Unreachable", "badge bad");
    const age = lastHeard && ` These figures are from ${lastHeard}.`;
    say(trouble, `adaptived is unreachable: ${error || "something else answers"}.${age} Trying again.`, "notice bad");
  }
  if (!document.hidden) timer = setTimeout(refresh, refreshMs);
}

/**
 * @param {string} method
 * @param {string} done what to say if it works
 * @param {string} [body]
 */
async function tune(method, done, body) {
  say(outcome, "", "");
  const { status, error } = await call(method, "tuning", body);
  if (error) {
    say(outcome, status === 0 ? "No answer came: check what is in force." : `Nothing changed: ${error}.`, "bad");
    return;
  }
  edited.clear();
  await refresh();
  say(outcome, done, "");
}

form.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement) edited.add(target.name || target.id);
  if (target === ttl && ttl.value === sameEnd.value) edited.delete("ttl");
  else if (target === ttl) edited.add("ttl");
  say(outcome, "", "");
  showRatio();
});

// Only what was changed is sent, so the rest goes on following the policy.
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const wrong = [alpha, beta].find((field) => Number.isNaN(numberIn(field)));
  if (wrong) {
    say(outcome, `Nothing changed: ${wrong === alpha ? "α must be a number, such as 0.8" : "β must be a number, such as 1.2"}.`, "bad");
    return;
  }
  const inForce = find("in-force", HTMLElement).dataset;
  const shown = Object.entries({ alpha: numberIn(alpha), beta: numberIn(beta), mode: mode.value });
  const changes = shown.filter(([name, value]) => edited.has(name) && String(value) !== inForce[name]);
  if (changes.length === 0 && !(edited.has("ttl") && inForce.tuning)) {
    say(outcome, "Nothing to apply: these settings are in force.", "");
    return;
  }
  // A new end alone is sent with the settings that it is for.
  /** @type {Record<string, number | string>} */
  const settings = changes.length > 0 ? Object.fromEntries(changes) : JSON.parse(inForce.tuning ?? "");
  const lasts = ttl.value === sameEnd.value ? `${Math.max(1, Math.round(tuningEnd - performance.now()))}ms` : ttl.value;
  tune("PUT", "Applied.", JSON.stringify({ ...settings, ttl: lasts || undefined }));
});

// The key goes in the body, so that it is in no proxy's log.
find("lookup", HTMLFormElement).addEventListener("submit", async (event) => {
  event.preventDefault();
  const [key, resource] = ["lookup-key", "lookup-resource"].map((id) => find(id, HTMLInputElement).value.trim());
  const { text, error } = await call("POST", "lookup", new URLSearchParams({ key, resource }));
  say(found, error && `It was not looked up: ${error}.`, error && "bad");
  if (!error) found.innerHTML = text;
});

find("undo", HTMLButtonElement).addEventListener("click", () => tune("DELETE", "Back to the configured settings."));

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  rememberToken(find("token", HTMLInputElement).value.trim());
  unlock.reset();
  refresh();
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());
rememberToken();
refresh();
