// A page that is live or watching is fetched again, and only what differs is redrawn.
const QUICKEST_POLL_MS = 200;
const SLOWEST_POLL_MS = 2000;
const WATCHING_POLL_MS = 5000;
const READERS_OWN = ["open", "aria-busy", "aria-invalid", "data-edited"]; // attributes that a redraw leaves

const main = document.querySelector("main");
on("input", "form", (form) => form.setAttribute("data-edited", ""));

// Nodes with the same key stand for the same thing, so a choice never moves to another row.
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const field = node.matches("label") ? node.querySelector("[type=checkbox]") : node;
  const choice = field?.matches("option, [type=radio], [type=checkbox]") ? field.value : "";
  return [node.nodeName, node.getAttribute("id"), node.getAttribute("name"), choice].join(" ");
}

function redraw(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element)) return void (shown.nodeValue = fresh.nodeValue);
  // A new default must not displace the reader's choice. A rule that a monitor has gained stays ticked.
  if (shown.hasAttribute("data-edited"))
    for (const choice of fresh.querySelectorAll("[checked]:not([name=keep]), [selected]")) {
      choice.removeAttribute("checked");
      choice.removeAttribute("selected");
    }
  const kept = shown.closest("[data-edited]") ? [...READERS_OWN, "checked", "selected"] : READERS_OWN;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (kept.includes(name) || value === shown.getAttribute(name)) continue;
    value === null ? shown.removeAttribute(name) : shown.setAttribute(name, value);
  }
  const spare = Map.groupBy([...shown.childNodes].filter((node) => !node.matches?.(".refusal")), keyOf);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let next = shown.firstChild;
  for (const [old, node] of pairs) {
    // Moving an element would take the focus from it, so white space and refusals are stepped over.
    while (old instanceof Element && next && next !== old && (!next.matches || next.matches(".refusal"))) next = next.nextSibling;
    if (old && old === next) next = next.nextSibling;
    else shown.insertBefore(old ?? node, next);
    if (old) redraw(old, node);
  }
}

async function refresh() {
  const address = location.href;
  const response = await fetch(address, { headers: { accept: "text/html" } });
  if (response.status >= 500) throw new Error(response.statusText);
  if (response.redirected || response.headers.has("content-disposition")) {
    if (response.redirected && main.querySelector("[data-edited]")) throw new Error("The login has ended.");
    main.removeAttribute("data-live");
    main.removeAttribute("data-watching");
    for (const part of main.querySelectorAll("[data-pending], [data-saved]")) part.hidden = !part.hidden;
    return location.reload();
  }
  const page = parse(await response.text());
  if (address !== location.href) return; // the reader has chosen something meanwhile
  // What is shown stays until its successor is ready.
  if (response.status === 202 && !main.querySelector("[data-pending]")) return main.setAttribute("data-live", "");
  redraw(main, page.querySelector("main"));
  document.title = page.title;
}

const stale = document.querySelector("#stale");
let [pause, updated, wake] = [QUICKEST_POLL_MS, new Date(), () => {}];
document.addEventListener("visibilitychange", () => wake());
while (main.matches("[data-live], [data-watching]")) {
  const live = main.hasAttribute("data-live");
  await new Promise((resume) => setTimeout((wake = resume), live ? pause : WATCHING_POLL_MS));
  pause = Math.min(pause * 1.4, SLOWEST_POLL_MS);
  if (document.hidden || main.querySelector("form[aria-busy]")) continue;
  try {
    await refresh();
    [stale.hidden, updated] = [true, new Date()];
  } catch {
    stale.textContent = `This page could not be updated. It shows the state at ${updated.toISOString().slice(11, 19)} UTC.`;
    stale.hidden = false;
  }
}
