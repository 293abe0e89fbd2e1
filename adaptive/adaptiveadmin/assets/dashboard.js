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

/**
 * The controls that were changed and not yet applied. A refresh leaves them alone.
 * @type {Set<string>}
 */
const edited = new Set();
let token = "";
let latestRefresh = 0;
let timer = 0;
let lastHeard = "";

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
 * @param {string} [body]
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
  showRatio();
  return true;
}

function showRatio() {
  const ratio = beta.valueAsNumber / alpha.valueAsNumber;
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
  say(outcome, "", "");
  showRatio();
});

// Only what was edited is sent, so the rest goes on following the policy.
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const shown = Object.entries({ alpha: alpha.valueAsNumber, beta: beta.valueAsNumber, mode: mode.value });
  const sent = Object.fromEntries(shown.filter(([name]) => edited.size === 0 || edited.has(name)));
  tune("PUT", "Applied.", JSON.stringify({ ...sent, ttl: find("ttl", HTMLSelectElement).value || undefined }));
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
