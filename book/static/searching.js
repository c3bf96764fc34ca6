// Sphinx's search, with pages ranked by their titles and quoted by their prose.
{
  const wordsOf = (text) => text.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? [];
  const asked = wordsOf(new URLSearchParams(location.search).get("q") ?? "");

  // Sphinx gives a title that has one of the words as much as a title that has them all.
  const withTitleCounted = ([page, title, anchor, description, score]) => {
    const own = wordsOf(title);
    return description || !asked.every((word) => own.includes(word)) ? score : score + (anchor ? 2 : 5);
  };

  const proseOf = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    const part = page.getElementById(anchor.slice(1)) ?? page.querySelector("article");
    part.querySelectorAll(":is(h1, pre, script, style, summary, .cell, .headerlink, .sig, p > small:only-child)").forEach((each) => each.remove());
    part.querySelectorAll(":is(p, li, td, th, br, h2, h3)").forEach((each) => each.after(" "));
    return part.textContent.replace(/\s+/g, " ").trim();
  };

  const summaryOf = (html, _stems, anchor) => {
    const text = proseOf(html, anchor);
    const places = [asked.join(" "), ...asked].map((words) => text.toLowerCase().indexOf(` ${words}`));
    const place = places.find((each) => each >= 0) ?? 0;
    const start = place < 100 ? 0 : text.indexOf(" ", place - 100) + 1;
    const end = text.indexOf(" ", start + 240);
    const quote = (start ? "… " : "") + (end < 0 ? text.slice(start) : `${text.slice(start, end)} …`);
    return Object.assign(document.createElement("p"), { className: "context", textContent: quote });
  };

  // This listener comes before the one that starts the search.
  document.addEventListener("DOMContentLoaded", () => {
    if (typeof Search === "undefined") return;
    Scorer.score = withTitleCounted;
    Search.makeSearchSummary = summaryOf;
    // A browser forbids reading other files on disk.
    if (location.protocol === "file:") DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = false;
  });
}
