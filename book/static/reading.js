// Makes figures and tables readable on any screen.
{
  const make = (tag, props) => Object.assign(document.createElement(tag), props);

  const enlarge = (image) => {
    const dialog = make("dialog", { className: "am-zoom", ariaLabel: "The figure, enlarged" });
    // Figures are drawn for about two thirds of their pixels, which is the least that is legible.
    const width = Math.max(image.naturalWidth / 1.5, 1.5 * image.width, Math.min(innerWidth - 40, image.naturalWidth));
    dialog.append(make("button", { textContent: "Close" }), make("img", { src: image.src, alt: image.alt, width }));
    dialog.onclick = () => dialog.close();
    // It is a step in the history, so that Back closes it.
    history.pushState("enlarged", "");
    dialog.onclose = () => (dialog.remove(), history.state === "enlarged" && history.back());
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

  // For a first reading. The choice holds from one chapter to the next.
  const offerReadingWithoutCode = (article) => {
    const box = make("input", { type: "checkbox", checked: localStorage.getItem("am-no-code") === "true" });
    box.onchange = () => localStorage.setItem("am-no-code", article.classList.toggle("am-no-code", box.checked));
    box.onchange();
    const label = make("label", { className: "am-code-choice" });
    label.append(box, " Read without the code");
    article.querySelector("h1").after(label);
  };

  // On Back, a browser restores each control after its figure has been drawn, and fires no event.
  const redraw = () => {
    for (const control of document.querySelectorAll("article :is(select, input[type=range])")) {
      for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind, { bubbles: true }));
    }
  };
  addEventListener("pageshow", () => setTimeout(redraw));
  addEventListener("popstate", () => document.querySelector(".am-zoom")?.close());

  document.addEventListener("DOMContentLoaded", () => {
    const article = document.querySelector("article:has(.am-supplement)");
    if (article) offerReadingWithoutCode(article);
    document.querySelectorAll("article img").forEach(offerEnlarging);
    for (const table of document.querySelectorAll("article table:has(thead)")) {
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
