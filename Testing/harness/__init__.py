"""What the Slicer tests run on: a stand-in for the application, and a user to click."""
