// While a page is live, fetches it again and swaps in the parts that have changed.
"use strict";
const seen = new WeakMap();
const remember = (part) => seen.set(part, part.outerHTML);
const main = document.querySelector("main");
[...main.children].forEach(remember);

async function refresh() {
  const answer = await fetch(location.href);
  if (answer.redirected || !answer.ok) return location.reload();
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const fresh = page.querySelector("main");
  const parts = [...fresh.children];
  parts.forEach((part, index) => {
    const old = main.children[index];
    remember(part);
    if (!old) return main.append(part);
    if (seen.get(old) === part.outerHTML) return;
    const focus = [...old.querySelectorAll("a, summary, [tabindex]")].indexOf(document.activeElement);
    if (old.querySelector(":scope > details[open]")) part.querySelector(":scope > details")?.setAttribute("open", "");
    old.replaceWith(part);
    part.querySelectorAll("a, summary, [tabindex]")[focus]?.focus({ preventScroll: true });
  });
  while (main.children.length > parts.length) main.lastElementChild.remove();
  main.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
}

async function tick() {
  // A server that is restarting answers again later.
  if (!document.hidden) await refresh().catch(() => {});
  if (main.hasAttribute("data-live")) setTimeout(tick, 2000);
}
setTimeout(tick, 2000);
