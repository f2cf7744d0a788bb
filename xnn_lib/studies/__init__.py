"""The long studies: their protocols, their trainers, the runner and its records."""
