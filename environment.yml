# pyproject.toml lists the dependencies. conda supplies the compiled ones, and pip the rest.
name: xnn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu>=2.7
  - numba
  - numpy
  - pandas
  - pyarrow
  - py-xgboost >=3 cpu*
  - scikit-learn
  - pip
  - pip:
      - openai
      - optuna
      - skope-rules
      - -e .
