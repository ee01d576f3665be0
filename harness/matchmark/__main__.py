"""`python -m matchmark`."""

from matchmark.cli import main

main()
