"""The methods of the two source papers, as configurations of a few shared components."""
