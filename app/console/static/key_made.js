// Makes a reload a GET. The browser would otherwise send the form again, and make a second key.
history.replaceState(null, "", location.href);
