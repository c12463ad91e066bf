// A form is sent in the background, so that a refusal shows in it and what was typed stays.
const [CHECKS, CHECK_MS] = [20, 150];

on("submit", "form[method=post]:not([data-native]), form[data-checked]", async (form, event) => {
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  // Attributes, since a field named "action" or "method" hides the form's property.
  const action = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.pathname;
  const [url, body] = [new URL(action, location), new URLSearchParams(new FormData(form, event.submitter))];
  const posted = form.getAttribute("method") === "post";
  if (!posted) url.search = body;
  const options = posted ? { method: "POST", body, headers: { "x-spantrial-form": "1" } } : {};
  const response = await send(url, options, posted ? 0 : CHECKS);
  if (response?.ok) return goTo(new URL(response.headers.get("location") ?? url, location));
  showRefusal(form, await reasonOf(response));
  form.removeAttribute("aria-busy");
});

// A page that is still being worked out may yet be refused, so it is asked for a few times.
async function send(url, options, checks) {
  const response = await fetch(url, options).catch(() => null);
  if (response?.status !== 202 || !checks) return response;
  await new Promise((resume) => setTimeout(resume, CHECK_MS));
  return send(url, options, checks - 1);
}

function goTo(url) {
  const here = url.pathname === location.pathname && url.search === location.search;
  if (!here || !url.hash) return location.assign(url);
  location.replace(url); // only scrolls
  location.reload();
}

async function reasonOf(response) {
  if (!response) return "The collector did not answer. Try again in a moment.";
  if (response.status === 401) return "Your login has ended. Log in again in another tab, then send this again.";
  const [type, text] = [response.headers.get("content-type") ?? "", await response.text()];
  const said = type.includes("json") ? JSON.parse(text).message : parse(text).querySelector("[role=alert]")?.textContent;
  return said ?? `The collector answered with status ${response.status}.`;
}

// The server knows a field by its name, and the reader by its label.
function showRefusal(form, reason) {
  for (const field of form.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
  for (const field of form.querySelectorAll("label > [name]:not([type=checkbox], [type=radio])")) {
    const name = new RegExp(`${field.name.includes("_") ? "(?<![\\w'\"])" : "^"}${field.name}\\b`, "g");
    if (!name.test(reason)) continue;
    reason = reason.replace(name, () => `“${field.parentNode.firstChild.textContent.trim()}”`);
    field.setAttribute("aria-invalid", "true");
  }
  form.querySelector(".refusal, [role=alert]")?.remove();
  const notice = Object.assign(document.createElement("p"), { className: "notice bad refusal", role: "alert" });
  notice.textContent = reason;
  form.insertBefore(notice, form.querySelector(":scope > .actions"));
  form.querySelector("[aria-invalid]")?.focus();
  notice.scrollIntoView({ block: "nearest" });
}

// The Back button may restore a page just as it was left.
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.removeAttribute("aria-busy");
});
