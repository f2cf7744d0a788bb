"""TabNet (Arik and Pfister 2021), InterpreTabNet (Si et al. 2024), and strict masks."""
