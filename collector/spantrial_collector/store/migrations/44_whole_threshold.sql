-- A threshold of 100 points is now refused, since it was nearly always meant as one.
update stored_monitors set threshold = 0.99 where threshold = 1;
