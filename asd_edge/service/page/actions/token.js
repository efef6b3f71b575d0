// Signing in. A token is kept only once the server has accepted it.

import { call } from "../api.js";
import { act, say } from "./messages.js";

export function signIn(typed) {
  // Phones turn quotes and dashes into printers' ones, which no token has.
  const token = typed.trim().replace(/[‘’]/g, "'").replace(/[“”]/g, '"').replace(/—/g, "--");
  return act("Checking…", async () => {
    await call("GET", "state", { token });
    localStorage.setItem("token", token);
  });
}

export async function signInFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  if (!(await signIn(token))) say("The token in that link did not work. It may be an old link.", { isError: true });
}
