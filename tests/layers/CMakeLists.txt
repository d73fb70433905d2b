heapd_add_script_test(layers circles.py LABELS plain)
