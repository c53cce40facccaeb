"""The picture that shows a result in any viewer."""
