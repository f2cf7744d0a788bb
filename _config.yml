title: Tables, explained
author: The xnn-lib contributors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", "**/.*", _build]

execute:
  execute_notebooks: "off"  # papermill has run them
  stderr_output: error

bibtex_bibfiles: [book/references.bib]

html:
  home_page_in_navbar: true

sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx-mathjax-offline]
  recursive_update: true
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_default_style: plain
    bibtex_reference_style: author_year
    copybutton_prompt_is_regexp: true  # copy an example's code, without prompts or output
    copybutton_prompt_text: '>>> ?|\.\.\. ?'
    default_role: literal
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_static_path: [book/static]
    html_theme_options:
      navbar_persistent: []
    myst_heading_anchors: 3
    napoleon_use_ivar: true
    nb_render_markdown_format: myst
    strip_signature_backslash: true  # or an attribute loses the _ at its end
