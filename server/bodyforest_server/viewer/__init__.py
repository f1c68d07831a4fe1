"""The files of the viewer's page. `bodyforest.js` is the client for users' own pages too."""
