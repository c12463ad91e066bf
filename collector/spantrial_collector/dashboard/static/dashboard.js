// The pages work without scripts. This one adds keys, and span details with no reload.
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });

document.addEventListener("keydown", (event) => {
  const field = event.target.closest("input:not([type=radio], [type=checkbox]), select, textarea");
  if (field && event.key === "Enter" && (event.ctrlKey || event.metaKey)) return field.form.requestSubmit();
  if (field && event.key === "Escape") return field.blur();
  if (field || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target) return;
  event.preventDefault();
  target.matches("input") ? target.focus() : target.click();
});

on("change", "[data-submit]", (field) => {
  if (field.name === "metric") field.form.querySelector("[name^=threshold]").value = ""; // it is on the metric's scale
  field.form.requestSubmit();
});
// What is chosen in a list goes into its address and its pager's, so it survives a turn of the page.
on("change", "form[data-remembered]", (form) => {
  const names = new Set([...form.querySelectorAll("input")].map((input) => input.name));
  const withChoices = (address) => {
    const url = new URL(address);
    for (const name of names) url.searchParams.delete(name);
    for (const [name, value] of new FormData(form)) url.searchParams.append(name, value);
    return url;
  };
  history.replaceState(null, "", withChoices(location.href));
  for (const link of form.querySelectorAll(".pager a")) link.href = withChoices(link.href);
});
on("click", "[data-confirm]", (button, event) => confirm(button.dataset.confirm) || event.preventDefault());
for (const field of document.querySelectorAll("[data-cursor]")) field.selectionStart = field.selectionEnd = field.dataset.cursor;
on("click", "[data-back]", (_, event) => {
  if (history.length < 2) return;
  event.preventDefault();
  history.back();
});

on("click", ".waterfall a", async (row, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  document.querySelector(".waterfall [aria-current]")?.removeAttribute("aria-current");
  row.setAttribute("aria-current", "true");
  history.replaceState(null, "", row.href);
  const response = await fetch(`/span${row.search}`).catch(() => null);
  if (!response?.ok || response.redirected) return location.reload();
  const panel = parse(await response.text()).body;
  if (row.hasAttribute("aria-current")) document.querySelector("#span").replaceChildren(...panel.children);
});
