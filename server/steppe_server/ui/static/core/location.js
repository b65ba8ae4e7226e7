// The address bar, which also holds each page's filters so that a link shows what its sender saw.

export function navigate(address) {
  history.pushState(null, "", address);
  dispatchEvent(new Event("steppe:page"));
}

export function redirect(address) {
  history.replaceState(null, "", address);
  dispatchEvent(new Event("steppe:page"));
}

export const setting = (name) => new URLSearchParams(location.search).get(name) ?? "";

export function changeSettings(changes) {
  const address = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
  dispatchEvent(new Event("steppe:settings"));
}
