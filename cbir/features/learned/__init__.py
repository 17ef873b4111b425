"""The learned descriptor of Winder, Hua and Brown (2009), "Picking the best DAISY"."""
