"""The commands, each as its stages in order. Only this package knows the order."""
