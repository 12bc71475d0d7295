"""`report.html`, and the script that holds each image for it."""
