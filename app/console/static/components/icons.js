// Line icons on a 24 by 24 grid.

import { svg } from "../dom.js";

const PATHS = {
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  training: "M3 12h4l3-8 4 16 3-8h4",
  users: "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM4.5 20.5c.8-3.3 3.7-5 7.5-5s6.7 1.7 7.5 5",
  items: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  playground: "M9 3h6M10 3v6l-5.5 10a1.3 1.3 0 0 0 1.2 2h12.6a1.3 1.3 0 0 0 1.2-2L14 9V3M7 15h10",
  scenarios: "M12 21v-8M12 13L5 6M12 13l7-7M4 10V5h5M20 10V5h-5",
  pages: "M4 4h16v6H4zM4 14h6v6H4zM14 14h6v6h-6z",
  connect: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M15 4.5v5M9 14.5v5",
  code: "M8 7l-5 5 5 5M16 7l5 5-5 5",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  search: "M11 18a7 7 0 1 0 0-14 7 7 0 0 0 0 14zM16 16l5 5",
  upload: "M12 16V4M7 9l5-5 5 5M4 16v4h16v-4",
  retrain: "M20 12a8 8 0 1 1-2.5-5.8L20 8.5M20 3.5v5h-5",
  back: "M15 5l-7 7 7 7",
  add: "M12 5v14M5 12h14",
  close: "M7 7l10 10M17 7L7 17",
  star: "M12 3l2.7 5.8 6.3.8-4.6 4.4 1.2 6.3-5.6-3.1-5.6 3.1 1.2-6.3L3 9.6l6.3-.8z",
};

export function createIcon(name) {
  const attributes = { viewBox: "0 0 24 24", "aria-hidden": "true" };
  return svg(`svg.icon.icon-${name}`, attributes, svg("path", { d: PATHS[name] }));
}
