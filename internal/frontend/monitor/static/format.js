const seconds = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const minutes = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });
const days = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const [second, minute, hour, day] = [1e3, 60e3, 3600e3, 86400e3];

export const short = (x) => compact.format(x);
export const full = (x) => (x < 1 ? short(x) : exact.format(x < 100 ? x : Math.round(x)));

export function dateAndTime(time) {
  const today = new Date(time).toDateString() === new Date().toDateString();
  return (today ? "" : `${days.format(time)} `) + seconds.format(time);
}

export function tickLabel(time, step) {
  if (step < second) return `${seconds.format(time)}.${String(Math.round(time) % 1000).padStart(3, "0")}`;
  if (step >= day || (step >= hour && new Date(time).getHours() === 0)) return days.format(time);
  return (step < minute ? seconds : minutes).format(time);
}

export function length(span) {
  if (span < second) return `${Math.round(span)}ms`;
  if (span < 2 * minute) return `${short(span / second)}s`;
  return span < 2 * hour ? `${Math.round(span / minute)}m` : `${short(span / hour)}h`;
}

export const ago = (time) => length(Math.max(1, Math.round((Date.now() - time) / second)) * second);
