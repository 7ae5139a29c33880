// The server renders every page. This fetches them with the tab's token, which an ordinary
// navigation could only carry in a cookie or in the address.
"use strict";

const PULSE_MS = 2000;
const $ = (selector) => document.querySelector(selector);
let loading = new AbortController();
let shown = "";
let paused = false;

const here = () => location.pathname.split("/").pop() + location.search;

function get(address, signal) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("actum-token")}` };
  return fetch(`data/${address}`, { headers, signal, cache: "no-store" });
}

function toast(message) {
  $("#toast").textContent = message;
}

function signOut(message) {
  loading.abort();
  sessionStorage.removeItem("actum-token");
  $("#app").replaceChildren();
  $("#sign-in").hidden = false;
  $("#refusal").textContent = message;
  $("#token").focus();
  document.title = "Sign in · Actum";
}

// The page that a response holds. Anything else is a message, and is never read as markup.
async function page(response) {
  const text = await response.text();
  if (response.headers.get("Content-Type")?.startsWith("text/html")) {
    return new DOMParser().parseFromString(text, "text/html");
  }
  const message = text.startsWith("{") ? JSON.parse(text).message : text;
  if (response.status === 401) signOut(message);
  else toast(message);
  return null;
}

async function attempt(work) {
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") toast("The server cannot be reached. What is shown may be out of date.");
  }
}

async function show() {
  if (!sessionStorage.getItem("actum-token")) return signOut("");
  loading.abort();
  const mine = (loading = new AbortController());
  document.body.ariaBusy = "true";
  $("#sign-in").hidden = true;
  await attempt(async () => {
    const fresh = await page(await get(here(), mine.signal));
    if (!fresh) return;
    const moved = $("main") !== null;
    toast("");
    $("#app").replaceChildren(...fresh.body.childNodes);
    document.title = `${$("main").dataset.title} · Actum`;
    shown = $("#pulse")?.dataset.state;
    if ($("#live")) $("#live").checked = !paused;
    scrollTo(0, history.state?.top ?? 0);
    if (moved) $("main").focus({ preventScroll: true });
  });
  if (mine === loading) document.body.ariaBusy = null;
}

function go(address) {
  history.replaceState({ top: scrollY }, "");
  history.pushState(null, "", address);
  show();
}

// Swaps in the parts marked as live, unless the reader is using one. True if none was left out.
function refresh(fresh) {
  let all = true;
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (!old || old.isEqualNode(part)) continue;
    const selected = !getSelection().isCollapsed && old.contains(getSelection().anchorNode);
    if (part.id !== "alarm" && (selected || old.contains(document.activeElement))) all = false;
    else old.replaceWith(part);
  }
  return all;
}

async function pulse() {
  const { signal } = loading;
  if ($("#pulse") && !document.hidden && !document.body.ariaBusy) {
    await attempt(async () => {
      const beat = await page(await get("pulse", signal));
      if (!beat) return;
      if ($("#toast").textContent.startsWith("The server")) toast("");
      const { state, tone } = beat.querySelector("#pulse").dataset;
      // Damage changes what any page may show.
      if (tone === "bad" && $("#pulse").dataset.tone !== "bad") return show();
      refresh(beat);
      if (state === shown || paused || !$("#page [data-live]")) return;
      const fresh = await page(await get(here(), signal));
      if (fresh && refresh(fresh)) shown = state;
    });
  }
  setTimeout(pulse, PULSE_MS);
}

async function download(address, button) {
  button.disabled = true;
  toast("");
  await attempt(async () => {
    const response = await get(address);
    if (!response.ok) return page(response);
    const link = document.createElement("a");
    link.download = response.headers.get("Content-Disposition").split('"')[1];
    link.href = URL.createObjectURL(await response.blob());
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  });
  button.disabled = false;
}

document.addEventListener("click", (event) => {
  if (event.target.closest("#sign-out")) return signOut("");
  if (event.target.closest("#skip")) return $("main").focus();
  const address = event.target.closest("a")?.getAttribute("href");
  const plain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (address && plain) {
    event.preventDefault();
    go(address);
  }
});

document.addEventListener("change", (event) => {
  if (event.target.id === "live") paused = !event.target.checked;
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, select") && $("[data-search]")) {
    event.preventDefault();
    $("[data-search]").focus();
  }
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.id === "sign-in") {
    const token = $("#token").value.trim();
    form.reset();
    if (!/^[!-~]+$/.test(token)) return signOut("That is not a token: copy it again, whole.");
    sessionStorage.setItem("actum-token", token);
    return show();
  }
  const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  const address = form.getAttribute("action") + (query && `?${query}`);
  if (form.hasAttribute("data-download")) download(address, form.querySelector("button"));
  else go(address);
});

function arrive() {
  // Browsers do not send what follows `#`, so a link can carry a token there.
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("actum-token", token);
    history.replaceState(null, "", location.pathname + location.search);
  }
  show();
}

history.scrollRestoration = "manual";
addEventListener("popstate", arrive);
arrive();
setTimeout(pulse, PULSE_MS);
