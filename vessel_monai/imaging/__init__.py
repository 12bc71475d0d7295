"""Operations on (row, column) arrays. Nothing here imports torch."""
