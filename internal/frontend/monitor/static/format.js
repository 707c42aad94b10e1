// Writes numbers and times. Times are in milliseconds, and are shown in the reader's zone.

export const second = 1000;
export const minute = 60 * second;
export const hour = 60 * minute;
export const day = 24 * hour;

const withSeconds = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const withMinutes = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });
const monthAndDay = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

// This is for an axis, as in 12.3K.
export const shortNumber = (x) => compact.format(x);

// This is for a tooltip, as in 12,345.
export function fullNumber(x) {
  if (x < 1) return shortNumber(x);
  return exact.format(x < 100 ? x : Math.round(x));
}

// Today's date is left out.
export function dateAndTime(time) {
  const isToday = new Date(time).toDateString() === new Date().toDateString();
  const clock = withSeconds.format(time);
  return isToday ? clock : `${monthAndDay.format(time)} ${clock}`;
}

// A label is as exact as the step between two ticks needs.
export function tickLabel(time, step) {
  if (step < second) {
    const milliseconds = String(Math.round(time) % second).padStart(3, "0");
    return `${withSeconds.format(time)}.${milliseconds}`;
  }
  if (step < minute) return withSeconds.format(time);
  const startsDay = step >= hour && new Date(time).getHours() === 0;
  if (step >= day || startsDay) return monthAndDay.format(time);
  return withMinutes.format(time);
}

export function duration(span) {
  if (span < second) return `${Math.round(span)}ms`;
  if (span < 2 * minute) return `${shortNumber(span / second)}s`;
  if (span < 2 * hour) return `${Math.round(span / minute)}m`;
  return `${shortNumber(span / hour)}h`;
}

// This is in whole seconds, and at least one.
export function age(time) {
  const seconds = Math.max(1, Math.round((Date.now() - time) / second));
  return duration(seconds * second);
}
