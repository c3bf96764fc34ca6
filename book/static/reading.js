// Makes figures and tables readable on any screen.
{
  const make = (tag, props) => Object.assign(document.createElement(tag), props);

  const enlarge = (image) => {
    const dialog = make("dialog", { className: "am-zoom", ariaLabel: "The figure, enlarged" });
    // Figures are drawn for about two thirds of their pixels, which is the least that is legible.
    const width = Math.max(image.naturalWidth / 1.5, 1.5 * image.width, Math.min(innerWidth - 40, image.naturalWidth));
    dialog.append(make("button", { textContent: "Close" }), make("img", { src: image.src, alt: image.alt, width }));
    dialog.onclick = () => dialog.close();
    dialog.onclose = () => dialog.remove();
    document.body.appendChild(dialog).showModal();
  };

  const offerEnlarging = (image) => {
    const figure = image.closest("a") ?? image;
    figure.onclick = (event) => (event.preventDefault(), enlarge(image));
    if (image.closest(".am-panels")) return;
    figure.after(make("button", { className: "am-enlarge", textContent: "Enlarge", onclick: () => enlarge(image) }));
  };

  const stackIfCramped = (table) => {
    table.classList.remove("am-stacked");
    const columns = table.tHead.rows[0].cells.length;
    const wordy = [...table.querySelectorAll("td")].some((cell) => cell.textContent.length > 80);
    const crowded = innerWidth <= 600 && columns > (wordy ? 2 : 3);
    const room = table.parentElement.clientWidth;
    table.classList.toggle("am-stacked", crowded || Math.max(table.offsetWidth, table.scrollWidth) > room + 1);
  };

  // A search quotes from each page that it finds, which a browser forbids for files on disk.
  if (location.protocol === "file:") DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = false;

  document.addEventListener("DOMContentLoaded", () => {
    document.querySelectorAll("article img").forEach(offerEnlarging);
    for (const table of document.querySelectorAll("article table:not(.am-grid):has(thead)")) {
      const labels = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
      table.querySelectorAll("td").forEach((cell) => (cell.dataset.label = labels[cell.cellIndex]));
      // Its room changes with the window, and when a folded section is opened.
      let room;
      new ResizeObserver(([{ contentRect }]) => {
        if (room !== (room = contentRect.width)) requestAnimationFrame(() => stackIfCramped(table));
      }).observe(table.parentElement);
    }
  });
}
