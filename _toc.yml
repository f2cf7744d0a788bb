format: jb-book
root: notebooks/welcome
parts:
  - caption: Why explanations need checking
    numbered: 1
    chapters:
      - file: book/why
      - file: notebooks/data
  - caption: XNNTab
    numbered: 1
    chapters:
      - file: notebooks/xnntab_stages
      - file: notebooks/xnntab_performance
      - file: notebooks/xnntab_dictionaries
      - file: notebooks/xnntab_concepts
      - file: notebooks/xnntab_explanations
      - file: notebooks/true_explanations
      - file: notebooks/rules_model
  - caption: InterpreTabNet
    numbered: 1
    chapters:
      - file: notebooks/tabnet
      - file: notebooks/interpretabnet
      - file: notebooks/choosing_r_m
      - file: notebooks/masks_in_words
      - file: notebooks/strict_masks
  - caption: Your own tools and tables
    numbered: 1
    chapters:
      - file: notebooks/other_tools
      - file: notebooks/your_table
      - file: notebooks/rerunning
  - caption: Results
    numbered: 1
    chapters:
      - file: notebooks/interpretabnet_results
      - file: notebooks/speed
      - file: notebooks/scorecard
  - caption: Manual
    chapters:
      - file: book/manual/installing
      - file: book/manual/models
      - file: book/manual/data
      - file: book/manual/report
      - file: book/manual/model_file
      - file: book/manual/studies
      - file: book/manual/parameters
      - file: book/manual/workshop
      - file: book/manual/contributing
      - file: book/manual/api
      - file: book/glossary
      - file: book/bibliography
