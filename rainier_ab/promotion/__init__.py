"""Whether a challenger may replace the champion, and the change itself."""
