// Switches the pages between the light and the dark theme. They follow the operating system, unless a theme was chosen
// in this browser with the button #theme or with ?theme=dark in the address. The choice is applied by changing the
// media condition of the dark rule in base.css. This script also closes the menu More on a click outside it.
(() => {
  const CONDITIONS = { auto: "screen and (prefers-color-scheme: dark)", dark: "screen", light: "not all" };
  const NAMES = Object.keys(CONDITIONS);
  const rules = [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules]);
  const dark = rules.find((rule) => rule.conditionText === CONDITIONS.auto);

  function show() {
    const theme = NAMES.includes(localStorage.theme) ? localStorage.theme : "auto";
    document.documentElement.dataset.theme = theme;
    dark.media.mediaText = CONDITIONS[theme];
  }

  const asked = new URLSearchParams(location.search).get("theme");
  if (NAMES.includes(asked)) localStorage.theme = asked;
  show();
  addEventListener("storage", show); // from another window
  addEventListener("click", ({ target }) => {
    if (!target.closest("#more")) document.getElementById("more")?.removeAttribute("open");
    if (target.id !== "theme") return;
    localStorage.theme = NAMES[(NAMES.indexOf(document.documentElement.dataset.theme) + 1) % NAMES.length];
    show();
  });
})();
