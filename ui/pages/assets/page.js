// When the server dies the page keeps its last values, so only the browser can tell that they are stale.
(() => {
  const STALE_MS = 5000;
  let askedAt = -Infinity;
  let answeredAt = performance.now();

  setInterval(() => document.body.classList.toggle("offline", performance.now() - answeredAt > STALE_MS), 500);

  window.dash_clientside = {
    ...window.dash_clientside,
    page: {
      // Dash drops an answer once it has asked again, so a slow server would never be heard.
      ask(tick) {
        window.store?.getState().history?.past?.splice(0); // Dash keeps every tick for its undo, without limit.
        if (askedAt > answeredAt && performance.now() - askedAt < STALE_MS) return window.dash_clientside.no_update;
        askedAt = performance.now();
        return tick;
      },
      // Only the open view reads the store again, and only once the server has answered.
      due(answer, view) {
        const { no_update, callback_context } = window.dash_clientside;
        const busy = document.querySelector(".view [data-dash-is-loading]");
        return callback_context.outputs_list.map(({ id }) => (id === `${view}-due` && !busy ? answer : no_update));
      },
      answered() {
        answeredAt = performance.now();
      },
    },
  };
})();
