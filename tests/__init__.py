"""The tests that pytest runs, in a folder for each subject. README.md describes them."""
