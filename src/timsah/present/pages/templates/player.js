"use strict";
// Every number and coordinate comes ready from Python. This only shows the chosen frame.
const runs = JSON.parse(document.getElementById("runs").textContent);
const [slider, play] = ["slider", "play"].map((id) => document.getElementById(id));
let run;
let timer = null;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function show() {
  const frame = slider.valueAsNumber;
  const step = `${run.unit} ${run.steps[frame]}`;
  document.getElementById("step").textContent = step;
  slider.setAttribute("aria-valuetext", step);
  for (const [name, shapes] of Object.entries(run.shapes)) {
    const panel = document.getElementById(name);
    const trail = name === "line" ? shapes[frame] : shapes.slice(0, frame + 1).join(" ");
    panel.querySelector(".trail").setAttribute("points", trail);
    if (name !== "line") panel.querySelector(".now").setAttribute("d", `M${shapes[frame]}h0`);
  }
  document.querySelectorAll("#values td:first-of-type").forEach((cell, k) => {
    cell.textContent = run.values[frame][k];
  });
  const rule = document.getElementById("rule");
  rule.textContent = frame ? run.rule : rule.dataset.start;
  const lines = run.updates[frame].flatMap(([name, sum]) => [element("dt", name), element("dd", sum)]);
  document.getElementById("update").replaceChildren(...lines);
}

function pause() {
  clearInterval(timer);
  timer = null;
  play.textContent = play.dataset.play;
}

function advance() {
  slider.stepUp();
  show();
  if (slider.value === slider.max) pause();
}

function start() {
  if (slider.value === slider.max) slider.value = 0;
  show();
  timer = setInterval(advance, Math.max(80, Math.min(600, 9000 / run.steps.length)));
  play.textContent = play.dataset.pause;
}

function choose() {
  run = runs[document.querySelector("[name=rate]:checked").value];
  slider.max = run.steps.length - 1;
  show();
}

play.addEventListener("click", () => (timer === null ? start() : pause()));
slider.addEventListener("input", () => {
  pause();
  show();
});
document.getElementById("rates").addEventListener("change", choose);
choose();
