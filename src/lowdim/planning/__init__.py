"""From (n, d, eps, delta) to a family and k, and the reasons for them."""
