// Writes this site's address into install lines, and into a notebook as it is downloaded.
{
  const site = new URL("..", document.currentScript.src).href;
  // These would mean something to a shell, even between double quotes.
  const quoted = site.replace(/[$`!"\\]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);

  document.addEventListener("DOMContentLoaded", () => {
    for (const word of document.querySelectorAll("article pre span")) {
      const [, wheel, extras] = word.textContent.match(/^"\.\/(agentmodels-[^"]+\.whl)([^"]*)"$/) ?? [];
      if (wheel) word.textContent = `"agentmodels${extras} @ ${quoted}downloads/${wheel}"`;
    }
  });

  const save = async (address) => {
    const response = await fetch(address);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const notebook = await response.json();
    for (const cell of notebook.cells.filter((cell) => cell.id === "set-up")) {
      cell.source = cell.source.map((line) => (line.startsWith("SITE = ") ? `SITE = ${JSON.stringify(site)}\n` : line));
    }
    const saving = document.createElement("a");
    saving.href = URL.createObjectURL(new Blob([JSON.stringify(notebook, null, 1)], { type: "application/x-ipynb+json" }));
    saving.download = address.split("/").pop();
    saving.click();
  };

  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[href$=".ipynb"]');
    if (!link || !link.href.startsWith(site) || !site.startsWith("http")) return;
    event.preventDefault();
    save(link.href).catch((error) => alert(`The notebook could not be downloaded: ${error.message}. Try again.`));
  });
}
