// Small pieces that several views use. Text from the server only ever becomes text nodes, never markup.

import { call } from "../api.js";
import { html, useEffect, useState } from "../vendor/preact-htm.js";

export const Button = ({ kind = "", label, children, ...rest }) =>
  html`<button type="button" class=${kind} aria-label=${label} ...${rest}>${children}</button>`;

export const submitting = (action) => (event) => {
  event.preventDefault();
  action(event.currentTarget);
};

// The answer to a GET, or null until there is one. It is asked for again whenever `version` changes.
export function useAnswer(path, options, version) {
  const key = JSON.stringify([path, options]);
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    let isWanted = true;
    call("GET", path, { seconds: 60, ...options }).then(
      (content) => isWanted && setAnswer({ key, content }),
      (error) => isWanted && setAnswer((last) => (last.key === key && last.content ? last : { key, error })),
    );
    return () => (isWanted = false);
  }, [key, version]);
  return answer.key === key ? answer : {};
}

// A number that goes up every so many seconds.
export function useTicks(seconds) {
  const [ticks, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((count) => count + 1), 1000 * seconds);
    return () => clearInterval(timer);
  }, []);
  return ticks;
}

// A picture that needs the token, and so cannot be a plain link. `marks` are boxes from 0 to 1, by their CSS class.
export function Photo({ path, query, alt, marks = {} }) {
  const { content, error } = useAnswer(path, { query, as: "blob" });
  const [url, setUrl] = useState(null);
  useEffect(() => {
    const made = content && URL.createObjectURL(content);
    setUrl(made);
    return () => made && URL.revokeObjectURL(made);
  }, [content]);
  const place = ([left, top, right, bottom]) => ({ inset: [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ") });
  if (!url) return html`<small>${error?.message ?? "Loading…"}</small>`;
  return html`
    <span class="photo">
      <img src=${url} alt=${alt} />
      ${Object.entries(marks).flatMap(([kind, boxes]) => boxes.map((box) => html`<i class=${kind} style=${place(box)} />`))}
    </span>`;
}
