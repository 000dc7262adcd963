"""One module for each public function that combines the other packages."""
