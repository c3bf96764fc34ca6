title: Agent models
author: the agentmodels contributors
copyright: "2027"
only_build_toc_files: true

# Where the source is published. With no url, it is the git remote origin.
repository:
  url: ""
  branch: main

# papermill has run the notebooks already.
execute:
  execute_notebooks: "off"

bibtex_bibfiles: [book/references.bib]

parse:
  # No dollarmath: MathJax comes from the network, and a "$" in a review has to stay text.
  myst_enable_extensions: [colon_fence]

sphinx:
  recursive_update: true
  config:
    # Jupyter Book's own, less those that the book does not use. Its script for live code fails as it loads.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx_multitoc_numbering
      - sphinx_book_theme
      - sphinxcontrib.bibtex
      - agentmodels.book._site.extension
    bibtex_reference_style: author_year
    html_context: {default_mode: auto}
    html_css_files: [book.css]
    html_js_files: [download.js, reading.js, searching.js]
    html_static_path: [book/static]
    html_theme_options:
      # Otherwise the theme adds a second, hidden menu button, and the visible one does nothing on a phone.
      navbar_persistent: []
    myst_heading_anchors: 3
    nb_code_prompt_hide: Hide the code
    nb_code_prompt_show: Show the code
    python_maximum_signature_line_length: 70
    toc_object_entries: false
