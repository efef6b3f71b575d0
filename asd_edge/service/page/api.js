// Calls to the server, with the token if there is one.

export class Refused extends Error {}

export function keepToken(token) {
  localStorage.setItem("token", token);
}

function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  keepToken(token);
  history.replaceState(null, "", location.pathname);
}
takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);

export async function request(method, path, query = {}, body = undefined) {
  const token = localStorage.getItem("token");
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: body && JSON.stringify(body),
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw response.status === 401 ? new Refused(error) : new Error(error);
}

export async function call(...parts) {
  const response = await request(...parts);
  return response.status === 204 ? null : response.json();
}
