// The server renders and escapes each message's HTML. All else goes in through textContent.
const POLL_MS = 300;
const OFFLINE = "The demo is not answering. Is it still running?";
const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const clone = (id) => $(`template#${id}`).content.firstElementChild.cloneNode(true);
const draft = $("#composer textarea");

const here = { user: "", place: "", thread: null };
let shownVersion = null;
let shownModal = null;
let shownHome = null;
let pinned = null; // finds the message to keep at the top, until the reader scrolls or acts
let pinnedAt = null;
let latestRefresh = 0;
let following = true;

async function refresh() {
  const turn = ++latestRefresh;
  const query = new URLSearchParams({ user: here.user, place: here.place, seen: shownVersion });
  const view = await (await fetch(`/demo/view?${query}`)).json();
  if (turn !== latestRefresh || view.version === shownVersion) return;
  if ($(".menu:popover-open")) return; // A redraw would close it.
  shownVersion = view.version;
  drawThreads(view.threads);
  drawHome(view.home);
  drawModal(view.modal);
}

async function poll() {
  try {
    await refresh();
    if ($("#problem").textContent === OFFLINE) $("#problem").textContent = "";
  } catch {
    $("#problem").textContent = OFFLINE;
  }
  setTimeout(poll, POLL_MS);
}

async function act(action, details = {}) {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...here, ...details }),
  };
  const outcome = await fetch(`/demo/${action}`, request)
    .then((response) => response.json())
    .catch(() => ({ problem: OFFLINE }));
  $("#problem").textContent = $("#modal-problem").textContent = outcome.problem ?? "";
  return outcome;
}

// Keeps the nodes that are still wanted, so that a redraw takes no focus, selection or tap away.
function reconcile(parent, items, keyOf, create) {
  const old = new Map([...parent.children].map((node) => [node.key, node]));
  const nodes = items.map((item) => old.get(keyOf(item)) ?? Object.assign(create(item), { key: keyOf(item) }));
  for (const node of old.values()) if (!nodes.includes(node)) node.remove();
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
  return nodes;
}

function drawThreads(threads) {
  const scroller = $("#scroller");
  following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  reconcile($("#messages"), threads, ([root]) => root.ts, threadNode).forEach((node, index) =>
    reconcile($(".posts", node), threads[index], JSON.stringify, messageNode),
  );
  replyTo(here.thread);
  $("#empty").hidden = threads.length > 0 || here.place === "home";
  follow();
}

function follow() {
  const scroller = $("#scroller");
  const node = pinned?.();
  if (node) {
    // The spacer lets even the last message reach the top, so that no other card's buttons come before it.
    const rest = $("#messages").getBoundingClientRect().bottom - node.getBoundingClientRect().top;
    $("#spacer").style.height = `${Math.max(0, scroller.clientHeight - rest)}px`;
    scroller.scrollTop += node.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
    pinnedAt = scroller.scrollTop;
  } else if (following) {
    toBottom();
  }
  pointBelow();
}

function toBottom() {
  $("#spacer").style.height = 0;
  $("#scroller").scrollTop = $("#scroller").scrollHeight;
}

function pin(find) {
  pinned = find;
  pinnedAt = null;
  $("#scroller").classList.toggle("pinned", Boolean(find));
}

function scrolled() {
  if (pinnedAt !== null && Math.abs($("#scroller").scrollTop - pinnedAt) > 2) pin(null);
  pointBelow();
}

const newestAlert = () => $$(".posts > .from-bot:not(.private):first-child").at(-1);

function approveBelow() {
  const edge = $("#scroller").getBoundingClientRect();
  const next = $$("[data-label=Approve]").find((node) => node.getBoundingClientRect().bottom > edge.top);
  return next?.getBoundingClientRect().bottom > edge.bottom ? next : null;
}

function pointBelow() {
  $("#below").hidden = !approveBelow();
}

function drawHome(html) {
  if (html !== shownHome) $("#home").innerHTML = shownHome = html;
}

// A permalink leads to its message in this page, as it would in Slack.
function followPermalink(event) {
  const path = event.target.closest("a")?.pathname ?? "";
  const [, channel, seconds, fraction] = path.match(/^\/archives\/(\w+)\/p(\d+)(\d{6})$/) ?? [];
  if (!channel) return;
  event.preventDefault();
  choose("place", channel.startsWith("D") ? "dm" : channel);
  pin(() => {
    const node = $(`article[data-ts="${seconds}.${fraction}"]`);
    node?.classList.add("linked");
    return node;
  });
}

function threadNode([root]) {
  const node = clone("thread");
  $(".reply", node).hidden = root.private;
  $(".reply", node).onclick = () => {
    replyTo(root.ts);
    if (!draft.value) draft.value = addressed("");
    draft.focus();
  };
  return node;
}

function messageNode(message) {
  const node = clone("message");
  node.dataset.ts = message.ts;
  node.classList.toggle("from-bot", message.bot);
  node.classList.toggle("private", message.private);
  paintAvatar(node, message.author);
  $("b", node).textContent = message.author;
  $("time", node).textContent = new Date(message.ts * 1000).toLocaleTimeString([], { timeStyle: "short" });
  $(".blocks", node).innerHTML = message.html;
  for (const menu of node.querySelectorAll(".menu")) attachMenu(menu, menu.previousElementSibling);
  node.onclick = ({ target }) => {
    if (!target.dataset.label) return;
    target.closest(".menu")?.hidePopover();
    pin(null);
    const decides = ["Approve", "Deny"].includes(target.dataset.label);
    if (decides && node.closest(".thread:last-child")) toBottom(); // What comes of it appears there.
    act("tap", { ts: message.ts, label: target.dataset.label, value: target.dataset.value });
  };
  return node;
}

// As a popover, it closes on Escape and on a tap elsewhere.
function attachMenu(menu, opener) {
  const within = (wanted, most) => `${Math.max(8, Math.min(wanted, most - 8))}px`;
  opener.popoverTargetElement = menu;
  menu.ontoggle = () => {
    const { right, top, bottom } = opener.getBoundingClientRect();
    const { offsetWidth: width, offsetHeight: height } = menu;
    menu.style.left = within(right - width, innerWidth - width);
    menu.style.top = within(top > height + 12 ? top - height - 4 : bottom + 4, innerHeight - height);
  };
}

function paintAvatar(node, name) {
  const hue = [...name].reduce((sum, letter) => sum * 7 + letter.codePointAt(0), 0) % 360;
  $(".avatar", node).textContent = name[0];
  $(".avatar", node).style.setProperty("--hue", hue);
}

function drawModal(modal) {
  if (JSON.stringify(modal) === shownModal) return;
  shownModal = JSON.stringify(modal);
  if (!modal) return $("dialog").close();
  $("#modal-title").textContent = modal.title;
  $("#modal-blocks").innerHTML = modal.html;
  $("#modal-close").textContent = modal.close;
  $("#modal-submit").textContent = modal.submit;
  $("#modal-submit").className = `button ${modal.submit === "Deny" ? "danger" : "primary"}`;
  $("#modal-submit").hidden = !modal.submit;
  if (!$("dialog").open) $("dialog").showModal();
}

function replyTo(ts) {
  here.thread = ts;
  $("#replying").hidden = !ts;
  for (const node of $$(".thread")) node.classList.toggle("marked", node.key === ts);
}

function choose(field, value) {
  here[field] = value;
  sessionStorage.setItem(field, value);
  for (const button of $$(`[data-${field}]`)) button.setAttribute("aria-pressed", button.dataset[field] === value);
  shownVersion = null;
  latestRefresh++;
  if (field === "place") {
    replyTo(null);
    pin(null);
    $("#spacer").style.height = 0;
    for (const node of $$(".linked")) node.classList.remove("linked");
  }
  const atHome = here.place === "home";
  $("#home").hidden = !atHome;
  for (const node of $$("#messages, #suggestions, #composer")) node.hidden = atHome;
  drawHome("");
  if (atHome) act("home");
}

const addressed = (text) => (here.place === "dm" ? text : `@Nod ${text}`);

async function send(text) {
  const { problem } = await act("say", { text });
  if (problem) return false;
  const { thread } = here;
  pin(null);
  if (!thread || $(".thread.marked:last-child")) toBottom();
  else $(".thread.marked .reply")?.scrollIntoView({ block: "center" });
  return true;
}

function personNode(person) {
  const node = clone("person");
  node.dataset.user = person.id;
  paintAvatar(node, person.name);
  $("b", node).textContent = person.name;
  $("small", node).textContent = person.role;
  node.onclick = () => choose("user", person.id);
  return node;
}

function channelNode({ id, name }) {
  const node = Object.assign(document.createElement("button"), { textContent: `# ${name}` });
  node.dataset.place = id;
  return node;
}

function suggestionNode(text) {
  return Object.assign(document.createElement("button"), { textContent: text, onclick: () => send(addressed(text)) });
}

function replayNode(channel, label, value) {
  const node = suggestionNode(label);
  node.onclick = async () => {
    choose("place", channel);
    pin(newestAlert);
    node.disabled = true;
    await act("replay", { value });
    node.disabled = false;
  };
  return node;
}

function alertQuestionNode({ channel, ts, question }) {
  const node = suggestionNode(question);
  node.onclick = () => {
    choose("place", channel);
    replyTo(ts);
    send(addressed(question));
  };
  return node;
}

$("#composer").onsubmit = async (event) => {
  event.preventDefault();
  const text = draft.value.trim();
  draft.value = "";
  if (!text) return;
  if (!(await send(text))) draft.value ||= text;
  else if (here.thread) draft.value ||= addressed("");
};
draft.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("#composer").requestSubmit();
};
$("#modal").onsubmit = async (event) => {
  event.preventDefault();
  const { errors = {} } = await act("submit", { values: Object.fromEntries(new FormData(event.target)) });
  for (const node of $$("[data-error-for]")) node.textContent = errors[node.dataset.errorFor] ?? "";
};
$("#modal-close").onclick = $("dialog").oncancel = () => act("close");
$("#scroller").onclick = followPermalink;
$("#scroller").addEventListener("load", follow, true); // an image takes its room late
$("#scroller").onscroll = scrolled;
$("#below").onclick = () => approveBelow()?.closest("article").scrollIntoView({ block: "end" });
$("#replying").onclick = () => replyTo(null);

if (top !== self) throw new Error("A page that framed this one could trick you into approving.");
const stage = await (await fetch("/demo/stage")).json();
$("#notice").textContent = stage.notice;
$("#notice").classList.toggle("real", stage.real);
$("#people").append(...stage.people.map(personNode));
if (stage.story) {
  $("#guide").hidden = false;
  $("#suggestions").append(replayNode(stage.story, "🔥 break one node", "node"));
  $("#suggestions").append(replayNode(stage.story, "🔥 break the api again", ""));
}
if (stage.alert) $("#suggestions").append(alertQuestionNode(stage.alert));
$("#suggestions").append(...stage.suggestions.map(suggestionNode));
$("nav").prepend(...stage.channels.map(channelNode));
for (const button of $$("[data-place]")) button.onclick = () => choose("place", button.dataset.place);
// A reload keeps who and where you are, unless another demo has taken this address since.
for (const field of ["user", "place"]) {
  const offered = $$(`[data-${field}]`).map((button) => button.dataset[field]);
  choose(field, offered.find((value) => value === sessionStorage.getItem(field)) ?? offered[0]);
}
if (here.place === stage.story) pin(newestAlert);
poll();
