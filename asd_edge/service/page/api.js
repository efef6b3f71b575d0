// Calls to the server. Every failure comes out in words that make sense on the page.

export class Locked extends Error {}
export class Unreachable extends Error {}

const USUAL_SECONDS = 10;
let pending = new AbortController();

export function abandonPending() {
  pending.abort();
  pending = new AbortController();
}

// The server's advice may name a command or an option, which is of no use here.
export function plain(text) {
  const [cause, ...advice] = text.split(/(?<=\.) (?=[A-Z`])/);
  return [cause, ...advice.filter((sentence) => !/`|--[a-z]|asd-edge|docs\//.test(sentence))].join(" ");
}

// `seconds` is how long to wait, and `as` is "json" or "blob".
export async function call(method, path, { query = {}, body, seconds = USUAL_SECONDS, as = "json", token } = {}) {
  const own = new AbortController();
  const abort = () => own.abort();
  const { signal } = pending;
  const timer = setTimeout(abort, 1000 * seconds);
  signal.addEventListener("abort", abort);
  token ??= localStorage.getItem("token");

  let response, content;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
      method,
      headers: canBeToken(token) ? { Authorization: `Bearer ${token}` } : {},
      body: body instanceof Blob ? body : JSON.stringify(body),
      signal: own.signal,
    });
    content = response.status === 204 ? null : await response[response.ok ? as : "json"]();
  } catch {
    throw new Unreachable("The device does not answer. Check the connection, and try again.");
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
  if (response.ok) return content;
  throw response.status === 401 ? new Locked("That token is not right.") : new Error(plain(content.error));
}

const canBeToken = (token) => /^[!-~]+$/.test(token ?? "");

// The server sends pictures in base64. Gives the frame with one that can be drawn, as `picture`.
export async function withPicture(frame) {
  const picture = Object.assign(new Image(), { src: `data:image/jpeg;base64,${frame.image}` });
  await picture.decode();
  return { ...frame, picture };
}
