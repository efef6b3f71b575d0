// One counter's counts over time, a bar per direction. Time that was not watched is left blank.

import { downloadCsv } from "../actions/counting.js";
import { html, useMemo, useState } from "../vendor/preact-htm.js";
import { Button, useAnswer, useTicks } from "./parts.js";

const PERIODS = {
  "Last hour, by minute": { since: "1h", by: "1min" },
  "Last 24 hours, by 15 minutes": { since: "24h", by: "15min" },
  "Last 7 days, by hour": { since: "7d", by: "1h" },
  "Last 30 days, by day": { since: "30d", by: "1d" },
  "Everything, by hour": { by: "1h" },
  "Everything, by day": { by: "1d" },
};
const COLOURS = ["#5abeff", "#ff9d45", "#b69cff", "#3fe0cf"];
const REFRESH_SECONDS = 5;
const LEAST_BARS = 12;

export function Chart({ camera }) {
  const [period, setPeriod] = useState(camera.live ? "Last hour, by minute" : "Everything, by hour");
  const [chosen, setChosen] = useState(null);
  const counter = camera.counters.find(({ name }) => name === chosen) ?? camera.counters[0];
  const query = { camera: camera.name, ...PERIODS[period] };
  const { content, error } = useAnswer("report", { query }, `${useTicks(REFRESH_SECONDS)} ${counter.name}`);
  const bars = useMemo(() => html`<${Bars} rows=${content?.counts.filter((row) => row.counter === counter.name) ?? []} />`, [content, counter.name]);
  const options = (names) => names.map((name) => html`<option value=${name}>${name}</option>`);
  return html`
    <h2>Over time</h2>
    <div class="card">
      <div class="row">
        ${camera.counters.length > 1 && html`
          <select aria-label="Counter" value=${counter.name} onChange=${({ target }) => setChosen(target.value)}>
            ${options(camera.counters.map(({ name }) => name))}
          </select>`}
        <select aria-label="Period" value=${period} onChange=${({ target }) => setPeriod(target.value)}>${options(Object.keys(PERIODS))}</select>
      </div>
      ${error ? html`<small class="bad">${error.message}</small>` : bars}
      <div class="row">
        <${Button} kind="small" onClick=${() => downloadCsv(query)}>Counts as CSV<//>
        ${counter.kind === "zone" && html`<${Button} kind="small" onClick=${() => downloadCsv({ ...query, occupancy: true })}>Occupancy as CSV<//>`}
      </div>
    </div>`;
}

function Bars({ rows }) {
  const sums = new Map(); // over the classes
  for (const { start, end, direction, count } of rows.filter((row) => row.start)) {
    const key = `${start} ${direction}`;
    sums.set(key, { start: Date.parse(start), end: Date.parse(end), direction, count: count + (sums.get(key)?.count ?? 0) });
  }
  const bars = [...sums.values()];
  if (!bars.length) return html`<p class="quiet">Nothing was watched in this time.</p>`;

  const directions = [...new Set(bars.map(({ direction }) => direction))];
  const last = bars.at(-1);
  const first = Math.min(bars[0].start, last.end - LEAST_BARS * (last.end - last.start));
  const most = bars.reduce((highest, { count }) => Math.max(highest, count), 1);
  const across = (time) => (100 * (time - first)) / (last.end - first);
  const when = (time) => new Date(time).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  const totals = directions.map((each) => `${bars.reduce((sum, bar) => sum + (bar.direction === each) * bar.count, 0)} ${each}`);
  return html`
    <div class="row spread"><small>up to ${most}</small><span>${totals.map((text, index) => html`<small class="key" style=${{ color: COLOURS[index] }}>■ ${text}</small>`)}</span></div>
    <svg class="chart" viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="Chart: ${totals.join(", ")}">
      ${bars.map(({ start, end, direction, count }) => {
        const [index, height] = [directions.indexOf(direction), 2 + (98 * count) / most];
        const width = (0.85 * (across(end) - across(start))) / directions.length;
        return html`
          <rect x=${across(start) + index * width} y=${100 - height} width=${width} height=${height} fill=${count ? COLOURS[index] : "#566"}>
            <title>${when(start)}: ${count} ${direction}</title>
          </rect>`;
      })}
    </svg>
    <div class="row spread"><small>${when(first)}</small><small>${when(last.end)}</small></div>`;
}
